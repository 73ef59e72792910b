from genepanel.cli.app import main

if __name__ == "__main__":  # a local cluster's workers import this module again
    main()
