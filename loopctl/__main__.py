from loopctl.cli import main

main()
