from bigpca.cli import main

main()
