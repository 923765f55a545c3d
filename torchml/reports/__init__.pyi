from .report import Report as Report
from .scenes import scenes_report as scenes_report
