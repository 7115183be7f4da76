bench_driver(tutti host.cpp Tutti::parla)
