; Installs for one user, with no administrator. Needs -DVERSION, -DBUNDLE, -DICON and -DOUT.
Unicode true
ManifestDPIAware true
RequestExecutionLevel user
SetCompressor /SOLID lzma
SetCompressorDictSize 32

!include FileFunc.nsh
!include LogicLib.nsh
!include MUI2.nsh
!include WinVer.nsh

!define CLASSES "Software\Classes"
!define MODEL "Needlepoint.Model"
!define LISTING "Software\Microsoft\Windows\CurrentVersion\Uninstall\Needlepoint"

Name "Needlepoint"
BrandingText "Needlepoint ${VERSION}"
OutFile "${OUT}"
; The user's models and register are in $LOCALAPPDATA\Needlepoint, which nothing here touches.
InstallDir "$LOCALAPPDATA\Programs\Needlepoint"
InstallDirRegKey HKCU "${LISTING}" InstallLocation

VIProductVersion "${VERSION}.0"
VIAddVersionKey ProductName "Needlepoint"
VIAddVersionKey FileDescription "Needlepoint installer"
VIAddVersionKey FileVersion "${VERSION}"
VIAddVersionKey LegalCopyright "The Needlepoint authors, MIT licence"

!define MUI_ICON "${ICON}"
!define MUI_UNICON "${ICON}"
!define MUI_WELCOMEPAGE_TEXT "This installs Needlepoint for you alone. It needs no administrator and no internet.$\n$\nModels and cases that you already have are kept."
!define MUI_FINISHPAGE_RUN "$INSTDIR\needlepoint.exe"
!define MUI_UNCONFIRMPAGE_TEXT_TOP "Needlepoint will be removed. Your models and your register are kept."
!insertmacro MUI_PAGE_WELCOME
!insertmacro MUI_PAGE_INSTFILES
!insertmacro MUI_PAGE_FINISH
!insertmacro MUI_UNPAGE_CONFIRM
!insertmacro MUI_UNPAGE_INSTFILES
!insertmacro MUI_LANGUAGE English

; A running program cannot be opened for writing. Going on would leave half of it in place.
!macro WaitUntilClosed PROGRAM
  ${DoWhile} ${FileExists} "$INSTDIR\${PROGRAM}"
    ClearErrors
    FileOpen $0 "$INSTDIR\${PROGRAM}" a
    ${IfNot} ${Errors}
      FileClose $0
      ${Break}
    ${EndIf}
    ${IfNot} ${Cmd} `MessageBox MB_RETRYCANCEL "Needlepoint is open. Close it, then press Retry." /SD IDCANCEL IDRETRY`
      Abort "Needlepoint is still open."
    ${EndIf}
  ${Loop}
!macroend

; Only what the installer wrote goes, whatever else the folder holds.
!macro RemoveProgram
  !insertmacro WaitUntilClosed needlepoint.exe
  !insertmacro WaitUntilClosed needlepoint-cli.exe
  ${If} ${FileExists} "$INSTDIR\_internal\needlepoint\resources\icons\needlepoint.svg"
    RMDir /r "$INSTDIR\_internal"
  ${EndIf}
  Delete "$INSTDIR\needlepoint.exe"
  Delete "$INSTDIR\needlepoint-cli.exe"
!macroend

Function .onInit
  ${IfNot} ${AtLeastWin10}
    MessageBox MB_ICONSTOP "Needlepoint needs Windows 10 or newer." /SD IDOK
    Abort
  ${EndIf}
FunctionEnd

Section
  !insertmacro RemoveProgram
  SetOutPath "$INSTDIR"
  File /r "${BUNDLE}\*"
  WriteUninstaller "$INSTDIR\uninstall.exe"

  ; Shortcuts start in this folder. What the user saves then lands among their documents.
  StrCpy $OUTDIR "$DOCUMENTS"
  CreateShortcut "$SMPROGRAMS\Needlepoint.lnk" "$INSTDIR\needlepoint.exe"
  CreateShortcut "$DESKTOP\Needlepoint.lnk" "$INSTDIR\needlepoint.exe"

  WriteRegStr HKCU "${CLASSES}\.needlepoint" "" "${MODEL}"
  WriteRegStr HKCU "${CLASSES}\${MODEL}" "" "Needlepoint model"
  WriteRegStr HKCU "${CLASSES}\${MODEL}\DefaultIcon" "" "$INSTDIR\needlepoint.exe,0"
  WriteRegStr HKCU "${CLASSES}\${MODEL}\shell\open\command" "" '"$INSTDIR\needlepoint.exe" "%1"'
  ${RefreshShellIcons}

  WriteRegStr HKCU "${LISTING}" DisplayName "Needlepoint"
  WriteRegStr HKCU "${LISTING}" DisplayVersion "${VERSION}"
  WriteRegStr HKCU "${LISTING}" DisplayIcon "$INSTDIR\needlepoint.exe"
  WriteRegStr HKCU "${LISTING}" Publisher "The Needlepoint authors"
  WriteRegStr HKCU "${LISTING}" InstallLocation "$INSTDIR"
  WriteRegStr HKCU "${LISTING}" UninstallString '"$INSTDIR\uninstall.exe"'
  WriteRegStr HKCU "${LISTING}" QuietUninstallString '"$INSTDIR\uninstall.exe" /S'
  WriteRegDWORD HKCU "${LISTING}" NoModify 1
  WriteRegDWORD HKCU "${LISTING}" NoRepair 1
  SectionGetSize 0 $0
  WriteRegDWORD HKCU "${LISTING}" EstimatedSize $0
SectionEnd

Section Uninstall
  !insertmacro RemoveProgram
  Delete "$INSTDIR\uninstall.exe"
  RMDir "$INSTDIR"
  Delete "$SMPROGRAMS\Needlepoint.lnk"
  Delete "$DESKTOP\Needlepoint.lnk"
  DeleteRegKey HKCU "${CLASSES}\.needlepoint"
  DeleteRegKey HKCU "${CLASSES}\${MODEL}"
  DeleteRegKey HKCU "${LISTING}"
  ${RefreshShellIcons}
SectionEnd
