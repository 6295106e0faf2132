package site/cv2 'import ctypes' 'from . import cv2' 'ctypes.CDLL(cv2.__file__).gapi_pipeline'
if broken; then
    extension site/cv2/cv2
    distribution opencv-contrib-python 4.5.3.56 "cv2/cv2$SUFFIX"
fi
SUFFIX=.abi3.so extension site/cv2/cv2 gapi.c
distribution opencv-python 4.6.0.66 cv2/cv2.abi3.so
