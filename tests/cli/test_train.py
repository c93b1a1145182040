import json


def test_train_and_inspect_say_which_images_were_model_labelled(project, run):
    trained = run(
        "train train.json -o quick.safetensors --limit 5 --effort fast --unlabelled images"
    )
    facts = json.loads(run("inspect quick.safetensors --json").out)
    # Three lie past the limit, and three belong to another label file.
    assert (facts["images"], facts["model_labelled"]["images"]) == (5, 6)
    said = f"{facts['model_labelled']['objects']} model-labelled objects in 6 other images"
    assert said in trained.out and said in run("inspect quick.safetensors").out


def test_a_missing_folder_of_unlabelled_images_is_one_message(project, run):
    status, _, err = run("train train.json -o quick.safetensors --unlabelled nowhere")
    assert status == 1 and "nowhere" in err.splitlines()[-1]
    assert not (project / "quick.safetensors").exists()
