"""`slidewin train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from slidewin.cli.console import say, with_progress
from slidewin.cli.options import Bands, Device, Images, Split, Threads, option, parse_bands, prepare
from slidewin.core.errors import SlidewinError


def train(
    output: Annotated[Path, option("MODEL", "The .npz file to write.", "--output", "-o")],
    dataset: Annotated[Path | None, Argument(metavar="[DATASET]", help="A label file, or a folder.")] = None,
    crops: Annotated[Path | None, option("DIR", "Cut-outs of the object; each subfolder is a class.")] = None,
    backgrounds: Annotated[list[Path] | None, option("DIR", "Images without the object. May be repeated.")] = None,
    margin: Annotated[str, option("PX", "The context around the object in a crop: N, X,Y or four sides.")] = "0",
    label: Annotated[str | None, option("NAME", "The class, where the labels name none.")] = None,
    images: Images = None,
    split: Split = None,
    method: Annotated[
        str | None,
        option("NAME", "cascade (the default): boosted trees. hog: a support vector machine. cnn: a network."),
    ] = None,
    prefer: Annotated[str, option("GOAL", "Cascade: speed, balance or accuracy.")] = "balance",
    features: Annotated[
        str,
        option(
            "A,B",
            "Cascade: channels, gabor, channel-sums, lbp, hog, hoog, haar, or haar- with tilted, rotated, disjoint, "
            "diagonal, asymmetric, weighted or polygon.",
        ),
    ] = "channels",
    boosting: Annotated[str, option("RULE", "Cascade: discrete, real, gentle, logit or vector.")] = "gentle",
    structure: Annotated[str, option("NAME", "Cascade: soft, classic, nested or tree.")] = "soft",
    stage_hit: Annotated[float | None, option("SHARE", "Cascade: the objects that each stage keeps.")] = None,
    stage_false: Annotated[float | None, option("SHARE", "Cascade: the backgrounds that each stage passes.")] = None,
    turn: Annotated[float, option("DEGREES", "Also find objects that are turned this far either way.")] = 0,
    extend: Annotated[str | None, option("MODEL", "Mend this cascade's errors on the data set.")] = None,
    kernel: Annotated[str, option("NAME", "HOG: linear, or rbf, which is slower and often better.")] = "linear",
    rounds: Annotated[int | None, option("N", "The most rounds of mining hard negatives.")] = None,
    grey: Annotated[bool, Option("--grey", help="Ignore colour: faster, and as good on grey images.")] = False,
    bands: Bands = None,
    mirror: Annotated[bool, Option(help="Learn from mirror images too. Not for text or arrows.")] = True,
    minutes: Annotated[float | None, option("M", "End in about this time.")] = None,
    seed: Annotated[int, option("N", "The same seed and data give the same model.")] = 0,
    threads: Threads = None,
    device: Device = "cpu",
) -> None:
    """Learn a detector from labelled boxes.

    If it is stopped, the same command goes on from the last round.
    """
    import slidewin as sw

    prepare(threads)
    if output.suffix.lower() != ".npz" or output.is_dir():
        raise SlidewinError(f"-o {output} is not usable; give a file's name that ends in .npz")
    try:
        sides = [float(side) for side in margin.split(",")]
    except ValueError as error:
        raise SlidewinError(f"--margin {margin} is not usable; write it like 16 or 16,32") from error
    context = sides[0] if len(sides) == 1 else sides
    data = sw.read_dataset(
        dataset, crops=crops, backgrounds=backgrounds, margin=context, label=label, images=images, split=split
    )
    counts = ", ".join(f"{count} {name}" for name, count in data.counts().items())
    say(f"{len(data)} image{'s' * (len(data) > 1)}, with {counts or 'no boxes'}.")
    checkpoint, unlabelled = output.with_suffix(".checkpoint.npz"), output.with_suffix(".unlabelled.csv")
    model = sw.train(
        data,
        method,
        seed=seed,
        minutes=minutes,
        prefer=prefer,
        features=features,
        boosting=boosting,
        structure=structure,
        stage_hit=stage_hit,
        stage_false=stage_false,
        turn=turn,
        extend=extend,
        rounds=rounds,
        grey=grey,
        bands=parse_bands(bands),
        mirror=mirror,
        kernel=kernel,
        checkpoint=checkpoint,
        unlabelled=unlabelled,
        device=device,
        progress=with_progress,
    )
    sw.save(model, output)
    checkpoint.unlink(missing_ok=True)
    say(f"Wrote {output}")
