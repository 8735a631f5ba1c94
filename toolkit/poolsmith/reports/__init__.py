"""Self-contained HTML pages for `verify` and `optimize`. They hold no script and load nothing."""

from poolsmith.reports.pages import SiteTiming, optimize_page, verify_page

__all__ = ["SiteTiming", "optimize_page", "verify_page"]
