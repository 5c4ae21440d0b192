"""GeoTIFF, COG and ENVI, through rasterio: pixels are rows and bands are features."""
