qt=site/PyQt5/Qt5
library system/libxcb-sample.so.4
library $qt/lib/libQt5Gui.so.5 gui.c -ldl
library $qt/plugins/platforms/libqxcb.so system/libxcb-sample.so.4 -Wl,-rpath,"$HERE/system"
extension site/PyQt5/QtGui $qt/lib/libQt5Gui.so.5 -Wl,-rpath,'$ORIGIN/Qt5/lib'
package site/PyQt5
if broken; then rm system/libxcb-sample.so.4; fi
