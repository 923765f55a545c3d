from .page import Page as Page
from .page import Section as Section
from .report import Report as Report
from .scenes import scenes_report as scenes_report
