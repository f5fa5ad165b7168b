# escape=`
# Visual Studio's Build Tools, Python, Git, Ninja, sccache and libuv, for the forks. ROCm comes from pip in each build.
# It needs an engine in Windows-container mode, with a host at least as new as the base. It has never been built.
ARG BASE=mcr.microsoft.com/dotnet/framework/runtime:4.8-windowsservercore-ltsc2022
FROM ${BASE}
SHELL ["powershell", "-NoProfile", "-Command", "$ErrorActionPreference = 'Stop'; $ProgressPreference = 'SilentlyContinue';"]

RUN Invoke-WebRequest https://aka.ms/vs/17/release/vs_buildtools.exe -OutFile C:\vs_buildtools.exe; `
    $setup = Start-Process C:\vs_buildtools.exe -Wait -PassThru -ArgumentList `
      '--quiet', '--wait', '--norestart', '--nocache', '--installPath', 'C:\vs', `
      '--add', 'Microsoft.VisualStudio.Component.VC.Tools.x86.x64', `
      '--add', 'Microsoft.VisualStudio.Component.VC.Redist.14.Latest', `
      '--add', 'Microsoft.VisualStudio.Component.Windows11SDK.22621'; `
    if ($setup.ExitCode -notin 0, 3010) { exit $setup.ExitCode }; `
    Remove-Item C:\vs_buildtools.exe

# A step gets the image's ENV and no vcvars64.bat, so the folders that have a version in their names get plain ones.
RUN $kits = 'C:\Program Files (x86)\Windows Kits\10'; `
    New-Item -ItemType Directory C:\sdk; `
    $links = @{msvc = 'C:\vs\VC\Tools\MSVC'; redist = 'C:\vs\VC\Redist\MSVC'; `
      include = $kits + '\Include'; lib = $kits + '\Lib'; bin = $kits + '\bin'}; `
    foreach ($name in $links.Keys) { `
      $newest = Get-ChildItem $links[$name] -Directory -Filter '1*' | Sort-Object Name | Select-Object -Last 1; `
      New-Item -ItemType Junction -Path ('C:\sdk\' + $name) -Target $newest.FullName `
    }; `
    Set-ItemProperty HKLM:\SYSTEM\CurrentControlSet\Control\FileSystem LongPathsEnabled 1

ENV VCToolsInstallDir=C:\sdk\msvc\ `
    VCToolsRedistDir=C:\sdk\redist\ `
    VSCMD_ARG_TGT_ARCH=x64 `
    INCLUDE=C:\sdk\msvc\include;C:\sdk\include\ucrt;C:\sdk\include\shared;C:\sdk\include\um;C:\sdk\include\winrt `
    LIB=C:\sdk\msvc\lib\x64;C:\sdk\lib\ucrt\x64;C:\sdk\lib\um\x64 `
    libuv_ROOT=C:\libuv `
    PATH=C:\python;C:\python\Scripts;C:\tools;C:\sdk\msvc\bin\Hostx64\x64;C:\sdk\bin\x64;C:\Windows\System32;C:\Windows;C:\Windows\System32\WindowsPowerShell\v1.0;C:\git\cmd

ARG NINJA=1.13.1
ARG SCCACHE=0.10.0
ARG GIT=2.51.0
RUN function Unpack($url, $folder) { Invoke-WebRequest $url -OutFile C:\part.zip; Expand-Archive C:\part.zip $folder; Remove-Item C:\part.zip }; `
    Unpack ('https://github.com/ninja-build/ninja/releases/download/v{0}/ninja-win.zip' -f $env:NINJA) C:\tools; `
    Unpack ('https://github.com/mozilla/sccache/releases/download/v{0}/sccache-v{0}-x86_64-pc-windows-msvc.zip' -f $env:SCCACHE) C:\sccache; `
    Get-ChildItem C:\sccache -Recurse -Filter sccache.exe | Move-Item -Destination C:\tools; `
    Unpack ('https://github.com/git-for-windows/git/releases/download/v{0}.windows.1/MinGit-{0}-64-bit.zip' -f $env:GIT) C:\git; `
    git config --system core.longpaths true; exit $LASTEXITCODE

# The newest release of that series that has binaries, from the Python project's own package on NuGet.
ARG PYTHON=3.12
RUN $feed = 'https://api.nuget.org/v3-flatcontainer/python'; `
    $version = (Invoke-RestMethod ($feed + '/index.json')).versions | `
      Where-Object { $_.StartsWith($env:PYTHON + '.') -and -not $_.Contains('-') } | Select-Object -Last 1; `
    Invoke-WebRequest ('{0}/{1}/python.{1}.nupkg' -f $feed, $version) -OutFile C:\part.zip; `
    Expand-Archive C:\part.zip C:\nuget; Move-Item C:\nuget\tools C:\python; Remove-Item -Recurse C:\part.zip, C:\nuget; `
    python -m pip install --no-cache-dir cmake; exit $LASTEXITCODE

ARG LIBUV=1.47.0
RUN git clone --quiet --depth 1 --branch ('v' + $env:LIBUV) https://github.com/libuv/libuv C:\uv; `
    cmake -S C:\uv -B C:\uv\build -G Ninja -DCMAKE_BUILD_TYPE=Release -DBUILD_TESTING=OFF -DCMAKE_INSTALL_PREFIX=C:/libuv; `
    cmake --build C:\uv\build --target install; `
    if ($LASTEXITCODE) { exit $LASTEXITCODE }; `
    Remove-Item -Recurse -Force C:\uv
