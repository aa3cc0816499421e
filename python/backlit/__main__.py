from backlit.cli import main

main()
