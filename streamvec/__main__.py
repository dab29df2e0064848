from streamvec.cli.main import main

main()
