from tf_plugin._cli import main

main()
