<?php

namespace App\Controller;

use App\Entity\Note;
use Doctrine\ORM\EntityManagerInterface;
use OxPHP\Server\Worker;
use Psr\Log\LoggerInterface;
use Symfony\Bundle\FrameworkBundle\Controller\AbstractController;
use Symfony\Component\EventDispatcher\Attribute\AsEventListener;
use Symfony\Component\HttpFoundation\JsonResponse;
use Symfony\Component\HttpFoundation\Request;
use Symfony\Component\HttpFoundation\Response;
use Symfony\Component\HttpFoundation\StreamedResponse;
use Symfony\Component\HttpKernel\Event\TerminateEvent;
use Symfony\Component\Routing\Attribute\Route;

/** FrameworkCase describes these routes. */
final class TestController extends AbstractController
{
    #[Route('/login')]
    public function login(): Response
    {
        return $this->render('login.html.twig');
    }

    #[Route('/me')]
    public function me(Request $request): Response
    {
        return new JsonResponse([
            'user' => $this->getUser()?->getUserIdentifier(),
            'draft' => $request->getSession()->get('draft'),
            'flash' => $request->getSession()->getFlashBag()->get('notice')[0] ?? null,
        ]);
    }

    #[Route('/draft', methods: 'POST')]
    public function draft(Request $request): Response
    {
        if (!$this->isCsrfTokenValid('form', $request->request->get('_token'))) {
            return new Response('', 419);
        }
        $request->getSession()->set('draft', $request->request->get('text'));
        $this->addFlash('notice', 'Saved ' . $request->request->get('text'));
        return $this->redirect('/me');
    }

    #[Route('/notes')]
    public function notes(Request $request, EntityManagerInterface $entities): Response
    {
        $author = $this->getUser()->getUserIdentifier();
        if ($request->query->has('add')) {
            $entities->persist(new Note($author, $request->query->get('add')));
            $entities->flush();
        }
        $notes = $entities->getRepository(Note::class)->findBy(['author' => $author], ['id' => 'ASC']);
        return new JsonResponse(array_column($notes, 'text'));
    }

    #[Route('/abandon')]
    public function abandon(EntityManagerInterface $entities): Response
    {
        $entities->beginTransaction();
        $entities->persist(new Note($this->getUser()->getUserIdentifier(), 'abandoned'));
        $entities->flush();
        return new Response('', 403);
    }

    #[Route('/upload', methods: 'POST')]
    public function upload(Request $request): Response
    {
        $file = $request->files->get('file');
        $moved = $file->move(sys_get_temp_dir(), 'moved');
        return new JsonResponse([$file->getClientOriginalName(), md5_file($moved)]);
    }

    #[Route('/stream')]
    public function pieces(): Response
    {
        return new StreamedResponse(function () {
            echo 'first;';
            flush();
            gate();
            echo 'second';
        });
    }

    #[Route('/end/{how}')]
    public function end(string $how): Response
    {
        end_badly($how, $this->getUser()?->getUserIdentifier());
    }

    #[Route('/after')]
    public function after(): Response
    {
        return new Response('sent');
    }

    #[AsEventListener]
    public function onTerminate(TerminateEvent $event): void
    {
        if ($event->getRequest()->getPathInfo() === '/after') {
            gate();
            note('after');
        }
    }

    #[Route('/log')]
    public function log(LoggerInterface $logger): Response
    {
        $logger->warning('A line for the log');
        return new Response('logged');
    }

    #[Route('/park')]
    public function park(): Response
    {
        $this->getUser();
        gate(park: true);
        return new JsonResponse($this->getUser()?->getUserIdentifier());
    }

    #[Route('/facts', name: 'facts')]
    public function facts(): Response
    {
        return new JsonResponse([
            'requests' => Worker::current()->requestCount(),
            'memory' => memory_in_use(),
            'greeting' => $_SERVER['GREETING'],
            'directory' => getcwd(),
            'link' => $this->generateUrl('facts'),
        ]);
    }
}
