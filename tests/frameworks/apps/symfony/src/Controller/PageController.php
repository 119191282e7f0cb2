<?php

namespace App\Controller;

use Symfony\Bundle\FrameworkBundle\Controller\AbstractController;
use Symfony\Component\HttpFoundation\JsonResponse;
use Symfony\Component\HttpFoundation\Request;
use Symfony\Component\HttpFoundation\Response;
use Symfony\Component\Routing\Attribute\Route;

/** The routes that need neither a session nor a database. */
final class PageController extends AbstractController
{
    #[Route('/json')]
    public function hello(Request $request): Response
    {
        return new JsonResponse(['hello' => $request->query->get('name', 'world')]);
    }

    #[Route('/page')]
    public function page(Request $request): Response
    {
        return $this->render('page.html.twig', ['name' => $request->query->get('name', 'world'), 'rows' => range(1, 20)]);
    }
}
