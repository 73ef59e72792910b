from genepanel.cli.app import main

main()
