"""Fetch the official CICIDS2017 archive."""

from pathlib import Path

from flowsieve.errors import FlowsieveError

ARCHIVE = "MachineLearningCSV.zip"
SHA256 = "c3f26274b36c837ccf28ffd2dbf4582941c30b3ee70a635c6e5b2f87c4727928"
PUBLISHER = "https://www.unb.ca/cic/datasets/ids-2017.html"
# The publisher serves the file behind a form. This copy is a third party's; the hash vouches for it.
MIRROR = f"https://huggingface.co/datasets/bencorn/CICIDS2017/resolve/main/csvs/{ARCHIVE}"


def download(url: str, folder: Path, sha256: str = SHA256) -> Path:
    import pooch

    pooch.get_logger().setLevel("ERROR")
    try:
        return Path(pooch.retrieve(url, f"sha256:{sha256}", ARCHIVE, folder, progressbar=True))
    except (OSError, ValueError) as error:
        is_other_file = "does not match the known hash" in str(error)
        cause = "its sha256 is not that of the official archive" if is_other_file else error
        raise FlowsieveError(
            f"{url}: download failed: {cause}. Get {ARCHIVE} from {PUBLISHER} and put it in {folder}."
        ) from None
