"""``python -m lexten`` runs the command."""

from lexten.cli import main

if __name__ == "__main__":
    main()
