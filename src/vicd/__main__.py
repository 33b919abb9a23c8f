from vicd.cli import main

main()
