from . import backtest as backtest
from .days_off import with_holidays as with_holidays
from .repairs import repair as repair
from .series import Series as Series
