from torchml.cli.process import launch

if __name__ == "__main__":
    launch()
