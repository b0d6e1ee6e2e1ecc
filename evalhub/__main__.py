from evalhub.cli.main import main

main()
