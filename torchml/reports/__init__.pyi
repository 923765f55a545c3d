from .eeg import eeg_report as eeg_report
from .ica import Sources as Sources
from .ica import ica_report as ica_report
from .ica import subjects_report as subjects_report
from .page import Page as Page
from .page import Section as Section
from .report import Report as Report
from .scenes import scenes_report as scenes_report
