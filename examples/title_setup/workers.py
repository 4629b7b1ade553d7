"""The pipeline's light tasks. They name files and make none."""

from stretto import task


@task
async def inspect(title: str) -> dict[str, object]:
    return {
        "folder": title.lower().replace(" ", "-"),
        "height": 1080,
        "scenes": [{"second": second} for second in range(0, 3600, 150)],
    }


@task
async def subtitles(languages: list[str]) -> dict[str, list[str]]:
    return {"tracks": [f"{language}.vtt" for language in languages]}


@task
async def thumbnail(second: int) -> dict[str, str]:
    return {"image": f"{second:04}.jpg"}


@task
async def publish(
    folder: str, streams: list[str], tracks: list[str], images: list[str]
) -> dict[str, object]:
    return {"manifest": f"{folder}/manifest.json", "files": len({*streams, *tracks, *images})}
