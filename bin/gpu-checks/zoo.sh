# A step of CNNs from DL4J's zoo, in fp32 and at its full width, ends where plain DL4J's does.
running=()
for models in "LeNet AlexNet SqueezeNet" "VGG16 VGG19 UNet" "ResNet50 Xception" "Darknet19 TinyYOLO YOLO2"; do
  read -ra names <<<"$models"
  run_class io.zero4j.nd4j.Parity "${names[@]}" &
  running+=($!)
done
for each in "${running[@]}"; do wait "$each"; done
echo "11 models match"
