"""A tour of lexten on the flights that left New York in 2013: python examples/demo.py [PICTURE.png]"""

import sys
from pathlib import Path

import lexten as lx

HERE = Path(__file__).parent


def busiest_destinations():
    print("A tensor file: flights by day × hour × carrier × origin × destination", flush=True)
    flights = lx.load(HERE / "flights5.tns.gz")
    print(f"  {flights}")
    by_destination = flights.reorder((4,))
    print(f"  reordered by destination: order={by_destination.order}")

    names = (HERE / "flights5-mode-5-dest.map").read_text(encoding="utf-8").split()
    totals = {names[group.key[0]]: int(group.values.sum()) for group in by_destination.groups((4,))}
    print("\nThe busiest destinations of the year")
    for name in sorted(totals, key=totals.get, reverse=True)[:5]:
        print(f"  {name}  {totals[name]:6,} flights")


def january_story(picture):
    print("\nA table with a row for each flight in January, as a labelled tensor", flush=True)
    cube = lx.from_table(HERE / "flights-january.csv.gz", dims=["carrier", "origin", "dest", "hour", "date"])
    print(cube)

    print("\nThe busiest routes", flush=True)
    for (origin, dest), count in cube.sum("carrier", "hour", "date").top(5):
        print(f"  {origin} to {dest}  {count:,} flights")

    print("\nSix CP components, named by their top labels", flush=True)
    model = lx.cp(cube.tensor, rank=6, non_negative=True, seed=0)
    for weight, top in zip(model.weights, lx.plot.top_labels(model, cube), strict=True):
        carrier, origin, hour = top["carrier"][0], top["origin"][0], top["hour"][0]
        print(
            f"  weight {weight:4.1f}: {carrier} from {origin} to {', '.join(top['dest'])}; most at {hour}:00"
        )
    print(f"  fit {model.fit:.2f}")

    figure = lx.plot.components(model, cube)
    figure.suptitle("Flights from New York in January 2013, as six CP components")
    picture.parent.mkdir(parents=True, exist_ok=True)
    lx.plot.save(figure, picture)
    print(f"\nThe picture of them is in {picture}")


if __name__ == "__main__":
    busiest_destinations()
    january_story(Path(sys.argv[1] if len(sys.argv) > 1 else "build/demo.png"))
