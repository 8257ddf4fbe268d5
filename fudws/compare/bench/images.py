"""The images of one seed: capped, split, dealt to silos, and poisoned at the leavers."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fudws.compare.bench.fingerprints import digest
from fudws.compare.bench.roles import chosen_domains, read_roles, silos_of
from fudws.compare.silo_steps.triggers import plant
from fudws.compare.spec import Study
from fudws_core.errors import FudwsError
from fudws_core.files import delete
from fudws_core.images import Images, load_images
from fudws_core.models.origin import create_origin
from server_app.workspace.enrolment import as_npz


@dataclass(frozen=True)
class SiloImages:
    domain: str
    images: Images
    # In random order.
    rows: np.ndarray

    @property
    def held_out(self) -> np.ndarray:
        return self.images.held_out[self.rows]


class SeedImages:
    def __init__(self, study: Study, seed: int, cache: Path) -> None:
        self.study, self.shares = study, dict[str, SiloImages]()
        self.cast, self.classes = read_roles(study)
        settings = study.settings
        blueprint = create_origin(settings, self.classes)[0]
        size, interpolation = blueprint.image_size, blueprint.interpolation
        for domain, source in chosen_domains(study).items():
            # Seeds share the decoded pixels, and each draws its own split.
            delete(cache / domain / "split.npz")
            images = load_images(
                source, cache / domain, self.classes, size, seed, interpolation, blueprint.grey
            )
            patients = np.unique(images.groups, return_inverse=True)[1]
            places = np.random.default_rng(seed).permutation(patients.max() + 1)[patients]
            rows = places.argsort(kind="stable")[: study.max_images or None]
            for index, silo in enumerate(silos_of(domain, settings.silos_per_domain)):
                own = rows[places[rows] % settings.silos_per_domain == index]
                self.shares[silo] = SiloImages(domain, images, own)
                self._check_size(silo)

    def _check_size(self, silo: str) -> None:
        share = self.shares[silo]
        usable = share.images.labels[share.rows] != self.cast.target
        sides = share.held_out[usable] if silo in self.cast.leaver_silos else share.held_out
        if sides.all() or not sides.any():
            raise FudwsError(
                f"Silo '{silo}' has too few images to measure: it needs training and held-out "
                f"ones, at a leaver outside the target class '{self.classes[self.cast.target]}'. "
                "Raise --max-images, or leave it out with --domains."
            )

    @property
    def split_is_random(self) -> bool:
        return not any(share.images.split_given for share in self.shares.values())

    @property
    def sizes(self) -> dict[str, tuple[int, int]]:
        held_out = {silo: share.held_out for silo, share in self.shares.items()}
        return {silo: (int((~side).sum()), int(side.sum())) for silo, side in held_out.items()}

    @property
    def digest(self) -> str:
        content = hashlib.sha256()
        for share in self.shares.values():
            images = share.images
            for values in (images.ids, images.labels, images.groups, images.held_out):
                content.update(values[share.rows].tobytes())
        poison = self.study.model_dump(include={"triggers", "poison_share"}), self.cast.target
        silos = list(self.shares), sorted(self.cast.leaver_silos), self.classes
        return digest(content.hexdigest(), poison, silos)

    def archive(self, silo: str) -> bytes:
        """The silo's images as an .npz file."""
        share, study = self.shares[silo], self.study
        pixels, labels = np.array(share.images.pixels[share.rows]), share.images.labels[share.rows]
        if silo in self.cast.leaver_silos:
            training = np.flatnonzero(~share.held_out)
            plant(pixels, labels, training, study.triggers, study.poison_share, self.cast.target)
        patients = share.images.groups[share.rows]
        return as_npz(pixels, labels, self.classes, test=share.held_out, patients=patients)
