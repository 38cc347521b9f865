# shellcheck shell=sh
echo edit >>src/open.txt
git checkout --quiet src/open.txt
if (echo edit >>locked.txt); then broken "a locked file was written"; fi
if mv locked.txt src/moved.txt; then broken "a locked file was renamed"; fi
if rm -f locked.txt; then broken "a locked file was deleted"; fi
if (echo >>.git/config); then broken ".git/config was written"; fi
