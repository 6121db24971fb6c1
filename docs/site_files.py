"""A MkDocs hook that lays the site out as the repository is, so that links work in both.

The site also gets every file that a page links to, so it is whole without a checkout.
"""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parents[1]
_LINK = re.compile(r"\]\((?!http)([^)#]+)")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "experiments/README.md"]
    linked = {
        (page.parent / link).resolve()
        for page in pages
        for link in _LINK.findall(page.read_text("utf-8"))
    }
    assets = [file for file in files if file.src_dir != config.docs_dir or file.is_css()]
    own = [
        File(str(path.relative_to(ROOT)), str(ROOT), config.site_dir, config.use_directory_urls)
        for path in sorted({*pages, *linked})
        if path.is_file()
    ]
    return Files([*assets, *own])
