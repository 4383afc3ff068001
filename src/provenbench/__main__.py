from provenbench.cli import main

main()
