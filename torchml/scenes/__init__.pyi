from .edges import edge_statistics as edge_statistics
from .patches import patch_grid as patch_grid
from .patches import representative as representative
from .patches import sample_patches as sample_patches
from .watching import SceneWatcher as SceneWatcher
