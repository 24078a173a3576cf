from aot_app.cli import main

main()
