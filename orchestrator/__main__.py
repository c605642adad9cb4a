from ngauto.cli import main

main()
