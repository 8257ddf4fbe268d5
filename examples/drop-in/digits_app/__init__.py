"""An ordinary Flower app on handwritten digits. Only the lines marked FU-DWS use fudws."""
