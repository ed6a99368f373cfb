from pages.ui.router import run

run()
