"""Self-contained HTML pages for `verify` and `optimize`. They hold no script and load nothing."""

from poolsmith.reports.pages import SiteTiming, optimize_page, verify_page
from poolsmith.reports.verification import verify

__all__ = ["SiteTiming", "optimize_page", "verify", "verify_page"]
