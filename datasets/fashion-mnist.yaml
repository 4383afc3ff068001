credit: Fashion-MNIST, by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando SE; MIT licence
files:
  t10k-images-idx3-ubyte:
    sha256: 5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b
    sources:
      - /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
      - https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/t10k-images-idx3-ubyte.gz
      - debian:dataset-fashion-mnist/usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
  t10k-labels-idx1-ubyte:
    sha256: 0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34
    sources:
      - /usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz
      - https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/t10k-labels-idx1-ubyte.gz
      - debian:dataset-fashion-mnist/usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz
  train-images-idx3-ubyte:
    sha256: c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888
    sources:
      - /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
      - https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/train-images-idx3-ubyte.gz
      - debian:dataset-fashion-mnist/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
  train-labels-idx1-ubyte:
    sha256: bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9
    sources:
      - /usr/share/datasets/fashion-mnist/train-labels-idx1-ubyte.gz
      - https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/train-labels-idx1-ubyte.gz
      - debian:dataset-fashion-mnist/usr/share/datasets/fashion-mnist/train-labels-idx1-ubyte.gz
