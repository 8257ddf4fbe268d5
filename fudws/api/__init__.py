"""The functions behind `import fudws`. The command line is a thin layer over them."""
