"""A MONAI Deploy application: a DICOM series in, and the bundle's label map out as NIfTI."""

from pathlib import Path

import nibabel
from monai.deploy.conditions import CountCondition
from monai.deploy.core import Application, Image, IOType, Operator
from monai.deploy.operators import DICOMDataLoaderOperator, DICOMSeriesSelectorOperator, DICOMSeriesToVolumeOperator
from monai.deploy.operators.monai_bundle_inference_operator import IOMapping, MonaiBundleInferenceOperator


class OneSeries(DICOMSeriesSelectorOperator):
    """The SDK would segment the first series and drop the rest without a word."""

    def filter(self, selection_rules, dicom_study_list, *args, **kwargs):
        count = sum(len(study.get_all_series()) for study in dicom_study_list)
        if count != 1:
            raise ValueError(f"The input holds {count} DICOM series. Give a folder with one, or use dcpseg predict.")
        return super().filter(selection_rules, dicom_study_list, *args, **kwargs)


class Writer(Operator):
    def __init__(self, fragment, folder):
        self.folder = folder
        super().__init__(fragment, name="writer")

    def setup(self, spec):
        spec.input("pred")

    def compute(self, op_input, op_output, context):
        pred = op_input.receive("pred")
        self.folder.mkdir(parents=True, exist_ok=True)
        label = nibabel.Nifti1Image(pred.asnumpy().T, pred.metadata()["original_affine"])
        nibabel.save(label, self.folder / "label.nii.gz")


class App(Application):
    def compose(self):
        context = Application.init_app_context(self.argv)
        context.models = None  # the operator then loads the bundle's folder itself
        load = DICOMDataLoaderOperator(
            self, CountCondition(self, 1), input_folder=Path(context.input_path), name="load"
        )
        select = OneSeries(self, name="select")
        stack = DICOMSeriesToVolumeOperator(self, name="stack")
        segment = MonaiBundleInferenceOperator(
            self,
            input_mapping=[IOMapping("image", Image, IOType.IN_MEMORY)],
            output_mapping=[IOMapping("pred", Image, IOType.IN_MEMORY)],
            app_context=context,
            bundle_path=Path(context.model_path),
            name="segment",
        )
        self.add_flow(load, select, {("dicom_study_list", "dicom_study_list")})
        self.add_flow(select, stack, {("study_selected_series_list", "study_selected_series_list")})
        self.add_flow(stack, segment, {("image", "image")})
        self.add_flow(segment, Writer(self, Path(context.output_path)), {("pred", "pred")})


if __name__ == "__main__":
    App().run()
