"""The edge of the dashboard: all that comes from a browser passes through here first."""

from copy import replace
from dataclasses import dataclass

from ..cli.command_line import command_line
from ..compute.job import Priority
from ..compute.progress import Progress, silent
from ..compute.scheduler import Scheduler, TimeLimit
from ..data.builtin import gallery
from ..data.files import File, Scratch, check_file_size
from ..data.images import opened
from ..data.opening import open_set
from ..data.pixels import PHOTO, Shape
from ..data.readers import read_listing
from ..data.readers.listing import list_archive
from ..data.sets import ImageSet, Sample
from ..data.uploads import Files, as_one_zip, store_upload
from ..defenses import reload_edited_plugins
from ..errors import InputError, RefusedError
from ..evaluation.loop import Evaluation
from ..evaluation.plan import Plan
from ..models.loading import SUGGESTED_MODELS, as_classifier
from ..models.model_files import is_user_model
from ..pipeline.case import Case
from ..settings.options import SetupOptions
from ..settings.user_code import absolute_reference, named_at_start
from ..storage import trained
from ..storage.lru import LRUCache
from ..storage.runs import RunStore
from ..storage.store import Store
from ..studies.saved_runs import run_job
from .limits import Limits

_MOST_UNDER_WAY = 2
_UNPACKED = 8  # Times the limit on an upload.
_IN_MEMORY = "YOUR_IMAGES-"  # As it reads in a printed command.
_uploads = LRUCache[bytes](600 * 2**20, size_of=len)


@dataclass(frozen=True)
class Host:
    """What visitors may do. `limits` is None for a server that only its owner can reach."""

    limits: Limits | None = None

    def configure(self, scheduler: Scheduler) -> None:
        """Set the time limits, and a second thread so that one request cannot hold up all."""
        limits = self.limits
        scheduler.threads, scheduler.time_limits = 1, {}
        if limits:
            too_long = f"That takes over the {limits.seconds} s that this shared server allows."
            turn_over = "This run has had its turn on the shared server. Resume it to go on."
            scheduler.threads = 2
            scheduler.time_limits = {
                Priority.REQUEST: TimeLimit(
                    limits.seconds, f"{too_long} Choose fewer steps or smaller settings."
                ),
                Priority.BACKGROUND: TimeLimit(limits.run_seconds, turn_over),
            }

    def models(self) -> list[str]:
        """The models in menus. On a shared server, a visitor may choose no other."""
        named = named_at_start("DEFENSELAB_MODELS")
        if self.limits:
            return list(dict.fromkeys([*named, *self.limits.models]))
        bases = {"", *map(absolute_reference, named)}
        stored = [name for name in trained.names() if trained.base_reference(name) in bases]
        return list(dict.fromkeys([*named, *SUGGESTED_MODELS, *stored]))

    def allowed_model(self, name: str) -> str:
        """The model's name in menus. A browser may not bring a model file, which can name code."""
        for offered in self.models():
            if absolute_reference(offered) == absolute_reference(name):
                return offered
        if self.limits:
            raise _only_the_host_can("choose another model")
        if is_user_model(name) or trained.base_reference(name):
            command = command_line([], {"model": absolute_reference(name)})
            raise InputError(f"To use your own model here, name it at start-up: {command}")
        return name

    def store(self, for_uploads: bool) -> Store:
        if not self.limits:
            return Store()
        refused = {"autoencoders": "train an autoencoder for this setting"}
        if not self.limits.learn:
            refused |= dict.fromkeys(("dictionaries", "uap"), "learn what this setting needs")
        return Store(
            for_uploads,
            {kind: str(_only_the_host_can(each)) for kind, each in refused.items()},
            self.limits.dictionary_mb,
        )

    def check_image(self, name: str, content: bytes) -> bytes:
        if self.limits:
            check_file_size(name, len(content), self.limits.upload_mb * 2**20)
            with opened(name, content, 4 * max(PHOTO), self.limits.megapixels * 10**6):
                pass
        return content

    def keep_upload(self, files: Files) -> str:
        """Returns the source that `open_set` takes. A shared server keeps it in memory."""
        if not self.limits:
            return store_upload(files)
        key, content = as_one_zip(files)
        _check_upload(content, self.limits)
        _uploads.get(_IN_MEMORY + key, lambda: content)
        return _IN_MEMORY + key

    def open_set(self, source: str, progress: Progress = silent) -> ImageSet:
        if not self.limits:
            return open_set(source, progress)
        if source in self.limits.sets.values():
            return replace(open_set(source, progress), training=None)  # Only the host learns.
        if source == "gallery":
            return gallery()
        if not source.startswith(_IN_MEMORY):
            raise _only_the_host_can("name a folder or download a set")
        if (content := _uploads.peek(source)) is None:
            raise InputError("The server no longer holds this upload. Upload it again.")
        return replace(self.open_upload(content), source=source)

    def open_upload(self, content: bytes) -> ImageSet:
        """The set in an upload's zip, without keeping it."""
        scratch = Scratch.for_size(len(content))
        if self.limits:
            most = self.limits.upload_mb * 2**20
            _check_upload(content, self.limits)
            scratch = Scratch(_UNPACKED * most, most, private=True)
        files = list_archive(File.in_memory("The upload", content), scratch)
        images = read_listing("The upload", files, scratch)

        def checked(sample: Sample) -> Sample:
            return replace(sample, read=lambda: self.check_image(sample.name, sample.read()))

        training = None if self.limits else images.training
        return replace(images, samples=[*map(checked, images.samples)], training=training)

    def check_options(self, options: SetupOptions) -> None:
        for model in (options.model, options.surrogate):
            if isinstance(model, str):
                self.allowed_model(model)
        if self.limits and (options.train_data is not None or options.seed >= self.limits.seeds):
            raise _only_the_host_can("choose other training images or seeds")

    def check_case(self, case: Case, shape: Shape) -> None:
        if not self.limits:
            return
        for settings in (case.attack, *case.defense):
            for key, declared in settings.parameters(shape).items():
                if declared.stops and getattr(settings, key) not in (
                    declared.default,
                    *declared.stops,
                ):
                    raise InputError(
                        f"{settings.name}: on this shared server, {key} must be one of its "
                        "slider's stops."
                    )

    def allowed_plan(self, runs: RunStore, plan: Plan) -> Plan:
        """The plan of a new run, on no more images than the host allows."""
        self.check_options(plan)
        if not (limits := self.limits):
            return plan
        if len(plan.cases) > limits.cases:
            raise RefusedError(
                f"That is {len(plan.cases)} combinations, and this shared server allows "
                f"{limits.cases}."
            )
        if len(runs.all()) >= limits.runs:
            raise RefusedError(f"This shared server keeps {limits.runs} runs for you. Delete one.")
        self.check_turn(runs)
        shape = as_classifier(plan.model).framing.shape
        for spec in plan.cases:
            self.check_case(spec.parse(shape), shape)
        return replace(plan, limit=min(plan.limit or limits.images, limits.images))

    def check_turn(self, runs: RunStore) -> None:
        if self.limits and sum(bool(run_job(runs, run)) for run in runs.all()) >= _MOST_UNDER_WAY:
            raise RefusedError(
                f"You have {_MOST_UNDER_WAY} runs under way. Wait for one, or cancel it."
            )

    def evaluation(self, plan: Plan, progress: Progress) -> Evaluation:
        self.check_options(plan)
        reload_edited_plugins()
        images = self.open_set(str(plan.data), progress)
        store = self.store(for_uploads=images.source.startswith(_IN_MEMORY))
        return Evaluation(replace(plan, data=images), progress, store=store)


def _check_upload(content: bytes, limits: Limits) -> None:
    check_file_size("The upload, taken as one zip", len(content), limits.upload_mb * 2**20)


def _only_the_host_can(what: str) -> RefusedError:
    return RefusedError(f"This is a shared server, so only its host can {what}.")
