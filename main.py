from sgg.cli import main

if __name__ == "__main__":  # loader workers that are not forked import this file again
    raise SystemExit(main())
