from samevoice.cli.main import main

main()
