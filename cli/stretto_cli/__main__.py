from stretto_cli.main import main

main()
