<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-needlepoint-model">
    <comment>Needlepoint model</comment>
    <sub-class-of type="application/zip"/>
    <icon name="needlepoint"/>
    <glob pattern="*.needlepoint"/>
  </mime-type>
</mime-info>
