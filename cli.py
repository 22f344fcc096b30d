from searchlab.commands.main import main

main()
