"""EEG and MEG through MNE, which the `eeg` extra installs."""
