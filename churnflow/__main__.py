from churnflow.cli import main

main()
