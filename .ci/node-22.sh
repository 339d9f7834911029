# Sourced from the repository's root by a suite whose peers need Node 22.
export PATH="$PWD/.node/bin:$PATH"
if ! node -e 'process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)'; then
    micromamba create --quiet --yes --prefix "$PWD/.node" --channel conda-forge nodejs=22.22.3
fi
