from pages.ui import router


def render() -> None:
    pass


if __name__ == "__main__":
    router.run()
