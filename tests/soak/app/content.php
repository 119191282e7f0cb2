<?php

// What the application and its clients both compute.

/** Bytes that belong to one name. Their period is a prime, so a piece that is lost, repeated or moved shows. */
function content(string $name, int $size): string
{
    $random = new Random\Randomizer(new Random\Engine\Xoshiro256StarStar(hash('sha256', $name, true)));
    $period = substr(bin2hex($random->getBytes(min(intdiv($size, 2) + 1, 4096))), 0, 8191);
    return substr(str_repeat($period, intdiv($size, 8191) + 1), 0, $size);
}

/** The end of every answer: proof of all that its request brought. */
function receipt(array $query, array $headers, array $cookies, array $form, array $files, string $input): string
{
    return "\n" . hash('xxh128', serialize([$query, $headers, $cookies, $form, $files, $input]));
}
