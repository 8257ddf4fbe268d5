#!/usr/bin/env bash
# How format1.tar.xz was made, with fudws 0.1.0 (a192e7d) on the PATH. Its keys guard nothing.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
export PYTHONPATH=$here
mkdir /tmp/format1 && cd /tmp/format1
python -c "import format1_sites, pathlib; format1_sites.write_sites(pathlib.Path('data'))"
printf '%s\n' 'model = "format1_sites:network"' 'image-size = 8' 'augment = "none"' 'threads = 1' \
    'rounds = 12' 'local-epochs = 2.0' 'learning-rate = 0.01' 'accuracy-tolerance = 0.2' >settings.toml
expected() {
    fudws predict "$1" images --trust-code --json >"$1.json"
}
python -c "
import format1_sites, os, PIL.Image
os.mkdir('images')
for n, pixels in enumerate(format1_sites.draw('south')[0][:6]):
    PIL.Image.fromarray(pixels).resize((12, 10)).save(f'images/{n}.png')"

# A simulation with an exact and a passed erasure, a standby, and a request in its inbox.
fudws init simulated --data data --settings settings.toml
fudws train simulated
fudws forget simulated centre --method retrain --yes
fudws forget simulated west --yes
fudws prepare simulated south
for file in model.safetensors model.pt2; do
    fudws export simulated $file && expected $file
done
fudws withdraw --silo simulated/silos/south --yes
fudws export simulated refused.safetensors || true
fudws report simulated --out report
fudws status simulated --json >simulated.json

# An export of the default network, and silos that were dealt copies of their domain's images.
mkdir small && cp data/{south,west}.npz small
fudws init built-in --data small --image-size 8
fudws train built-in --rounds 2
fudws export built-in small-cnn.safetensors && expected small-cnn.safetensors
fudws init dealt --data small --settings settings.toml --silos-per-domain 2
fudws train dealt --rounds 2

# A deployment after one erasure, with its silos' state.
fudws init deployed --classes bar,dot,post --address localhost:19092 --settings settings.toml
for silo in south west centre; do
    fudws silo add deployed $silo --out $silo
    sed -i "s|^images = .*|images = \"../data/$silo.npz\"|
        s|^allowed-models = .*|allowed-models = [\"format1_sites:network\"]|" $silo/silo.toml
    fudws silo keygen --silo $silo && fudws silo approve --silo $silo
    fudws silo add deployed $silo --public-key $silo/silo.pub --out $silo
    fudws silo run --silo $silo >/dev/null 2>&1 &
done
trap 'kill $(jobs -p)' EXIT
fudws train deployed --rounds 2
cp -a deployed backup
fudws forget deployed centre --method retrain --yes
fudws train deployed --rounds 1
fudws status deployed --json >deployed.json

tar --exclude='*.log' --owner=0 --group=0 --numeric-owner -cJf "$here/format1.tar.xz" \
    simulated dealt deployed backup south west centre report images ./*.json ./*.safetensors ./*.pt2
